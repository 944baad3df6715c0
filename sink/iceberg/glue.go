package iceberg

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"strconv"

	"github.com/apache/iceberg-go"

	"millrace/internal/change"
	"millrace/internal/fault"
)

// glue is the AWS Glue Data Catalog. Five calls do not pay for its SDK.
type glue struct {
	service
	uri, id string
}

type glueTable struct {
	Name              string
	Description       string `json:",omitempty"`
	Owner             string `json:",omitempty"`
	TableType         string
	VersionID         string `json:"VersionId,omitempty"`
	Parameters        map[string]string
	StorageDescriptor struct {
		Location string
		Columns  []glueColumn
	}
}

type glueColumn struct {
	Name, Type string
	Comment    string            `json:",omitempty"`
	Parameters map[string]string `json:",omitempty"`
}

type glueRequest struct {
	CatalogID     string            `json:"CatalogId,omitempty"`
	DatabaseName  string            `json:",omitempty"`
	Name          string            `json:",omitempty"`
	DatabaseInput map[string]string `json:",omitempty"`
	TableInput    *glueTable        `json:",omitempty"`
	VersionID     string            `json:"VersionId,omitempty"`
	SkipArchive   bool              `json:",omitempty"`
}

func (g *glue) send(ctx context.Context, action string, request glueRequest, out any) error {
	request.CatalogID = g.id
	return g.call(ctx, http.MethodPost, g.uri, http.Header{"Content-Type": {"application/x-amz-json-1.1"}, "X-Amz-Target": {"AWSGlue." + action}}, request, out)
}

func isException(err error, kind string) bool {
	refused, ok := errors.AsType[*refusal](err)
	return ok && bytes.Contains(refused.body, []byte(kind+"Exception"))
}

// table returns an empty table for one that is not there.
func (g *glue) table(ctx context.Context, name change.TableName) (glueTable, error) {
	var answer struct{ Table glueTable }
	err := g.send(ctx, "GetTable", glueRequest{DatabaseName: name.Database, Name: name.Name}, &answer)
	if isException(err, "EntityNotFound") {
		return glueTable{}, nil
	} else if err == nil && answer.Table.Parameters["metadata_location"] == "" {
		err = fault.Fix(fmt.Errorf("the table %s in Glue is not an Iceberg table", name), "route the source's table to another name")
	}
	return answer.Table, err
}

func (g *glue) get(ctx context.Context, name change.TableName) (string, error) {
	t, err := g.table(ctx, name)
	return t.Parameters["metadata_location"], err
}

func (g *glue) swap(ctx context.Context, old string, next *version) error {
	t, err := g.table(ctx, next.name)
	if err != nil {
		return err
	} else if t.Parameters["metadata_location"] != old {
		return errConflict
	}
	request := glueRequest{DatabaseName: next.name.Database, TableInput: &t, VersionID: t.VersionID, SkipArchive: old != ""}
	parameters := map[string]string{}
	maps.Copy(parameters, t.Parameters)
	parameters["table_type"], parameters["metadata_location"] = "ICEBERG", next.path
	t.Name, t.TableType, t.VersionID, t.Parameters = next.name.Name, "EXTERNAL_TABLE", "", parameters
	t.StorageDescriptor.Location, t.StorageDescriptor.Columns = next.Location(), glueColumns(next.CurrentSchema(), t.StorageDescriptor.Columns)
	if old != "" {
		parameters["previous_metadata_location"] = old
		err = g.send(ctx, "UpdateTable", request, nil)
	} else if err = g.send(ctx, "CreateTable", request, nil); isException(err, "EntityNotFound") {
		err = g.send(ctx, "CreateDatabase", glueRequest{DatabaseInput: map[string]string{"Name": next.name.Database}}, nil)
		if err == nil || isException(err, "AlreadyExists") {
			err = g.send(ctx, "CreateTable", request, nil)
		}
	}
	if isException(err, "ConcurrentModification") || isException(err, "AlreadyExists") {
		return errConflict
	}
	return err
}

var hiveTypes = map[string]string{"long": "bigint", "timestamptz": "timestamp"}

// glueColumns describes a schema for Glue's console; engines read the metadata file.
// A column that we cannot store keeps its old description.
func glueColumns(schema *iceberg.Schema, old []glueColumn) (columns []glueColumn) {
	for _, field := range schema.Fields() {
		column := glueColumn{Name: field.Name, Type: "string", Comment: field.Doc}
		for _, was := range old {
			if was.Name == field.Name {
				column = was
			}
		}
		if c := columnOf(field); c.Type == change.Decimal {
			column.Type = fmt.Sprintf("decimal(%d,%d)", c.Precision, c.Scale)
		} else if hive := hiveTypes[field.Type.String()]; hive != "" {
			column.Type = hive
		} else if c.Type != 0 {
			column.Type = field.Type.String()
		}
		column.Parameters = map[string]string{"iceberg.field.id": strconv.Itoa(field.ID), "iceberg.field.optional": strconv.FormatBool(!field.Required), "iceberg.field.current": "true"}
		columns = append(columns, column)
	}
	return columns
}

func (g *glue) remove(ctx context.Context, v *version) error {
	if err := g.send(ctx, "DeleteTable", glueRequest{DatabaseName: v.name.Database, Name: v.name.Name}, nil); !isException(err, "EntityNotFound") {
		return err
	}
	return nil
}
